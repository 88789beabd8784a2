"""armcore's race against other libraries. Run it with scripts/race."""
