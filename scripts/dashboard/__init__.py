"""The dashboard in a real browser: its tests, its screenshots and its benchmark."""
