"""Lei et al.'s features of implicit discourse relations."""
