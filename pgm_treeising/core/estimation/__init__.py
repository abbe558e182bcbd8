"""Estimation of trees and mixtures from count arrays."""
