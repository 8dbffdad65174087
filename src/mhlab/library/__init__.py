"""What a script or a notebook calls: `sample`, and the run that it returns."""
