"""Certificates, confidence intervals and hypothesis tests."""
