"""Matrix products and their output stages."""
