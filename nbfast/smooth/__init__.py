"""Curve smoothers that give R's numbers: loess, local regression, lowess and kernel smoothing."""
