"""Workers as Ray actors. Importing a module here needs the extra `ray`."""
