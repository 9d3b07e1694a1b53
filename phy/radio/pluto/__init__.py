"""ADALM-Plutos as radios, through pyadi-iio."""
