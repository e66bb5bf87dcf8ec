"""Where traces come from: one folder for each platform, and what their clients share."""
