"""Exact inference on general discrete networks: factors, triangulation and junction trees."""
