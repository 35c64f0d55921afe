"""The boundary stage: stencils, learned on a simulated scan, that refine an engine's labels."""
