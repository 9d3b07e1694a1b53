"""The built-in jobs. Each is an ordinary job file, to be copied and changed."""
