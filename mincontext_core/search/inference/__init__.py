"""Locating a cause by Bayesian group testing. It proposes candidates, and claims nothing."""
