"""`askfirst serve`: a model folder behind HTTP. It needs the extra `askfirst[serve]`."""
