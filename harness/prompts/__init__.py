"""task + settings -> requests"""
