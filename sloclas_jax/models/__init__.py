"""The networks. Each embeds segments, pools them over a clip, and has a head for each task."""
