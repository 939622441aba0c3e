"""replies -> records -> per-item scores -> the figures of a run"""
