"""What Plutos and SoapySDR devices share: a process each, a mixer, and the steps of bring-up."""
