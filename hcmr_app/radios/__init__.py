"""The built-in radios, a file each, written as a user's would be. docs/radios.md is the manual."""
