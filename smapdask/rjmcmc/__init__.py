"""The reversible-jump sampler of Clark and Quinn, with its errata corrected."""
