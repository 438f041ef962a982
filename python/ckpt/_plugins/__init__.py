"""The workings of the plug-ins."""
