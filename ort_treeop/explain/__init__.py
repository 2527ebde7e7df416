"""SHAP values and leaf numbers, from two operators of our own."""
