id: hcmr_modulate
label: hcmr Modulate
category: '[hcmr]'
flags: [python]

parameters:
- {id: mcs, label: MCS, dtype: string, default: qpsk-1/2}
- {id: frame_bytes, label: Bytes in a frame, dtype: int, default: '1000'}
- {id: silence, label: Silence at pauses, dtype: int, default: '4096', hide: part}
- {id: fft_size, label: FFT size, dtype: int, default: '64', hide: part}
- {id: prefix_samples, label: Prefix, dtype: int, default: '16', hide: part}

inputs:
- {label: bytes, dtype: byte}

outputs:
- {label: samples, dtype: complex}

templates:
  imports: |-
    import sys, gnuradio.grc.core.Config
    sys.path.append(gnuradio.grc.core.Config.Config.hier_block_lib_dir)
    import hcmr_blocks
  make: >-
    hcmr_blocks.Modulate(mcs=${mcs}, frame_bytes=${frame_bytes}, silence=${silence},
    fft_size=${fft_size}, prefix_samples=${prefix_samples})

documentation: |-
  Bytes to numbered, LDPC-coded OFDM frames of unit mean power. Scale them by about 0.2 for a radio.

  MCS: a modulation and a code rate, as in 16qam-1/2.
  Silence at pauses: zeros sent when the input pauses or ends. Make it longer than any buffer downstream.
  FFT size and prefix: the same as in hcmr Demodulate.

file_format: 1
