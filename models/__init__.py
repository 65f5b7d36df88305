"""Ready models for your own data, installed as `pymc_scoreprior.models`."""
