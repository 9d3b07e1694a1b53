"""USRPs, LimeSDRs, bladeRFs and other radios with timestamps, through SoapySDR."""
