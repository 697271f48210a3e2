"""Listening as it happens: capture, the head's yaw, the page and OSC."""
