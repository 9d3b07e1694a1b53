"""What is measured for reports and error messages. Nothing here steers the link."""
