id: hcmr_demodulate
label: hcmr Demodulate
category: '[hcmr]'
flags: [python]

parameters:
- id: symbols
  label: Symbols port
  dtype: enum
  options: ['False', 'True']
  option_labels: ['No', 'Yes']
  hide: part
- {id: fft_size, label: FFT size, dtype: int, default: '64', hide: part}
- {id: prefix_samples, label: Prefix, dtype: int, default: '16', hide: part}

inputs:
- {label: samples, dtype: complex}

outputs:
- {label: bytes, dtype: byte}
- {label: symbols, dtype: complex, hide: "${ str(symbols) != 'True' }"}

templates:
  imports: |-
    import sys, gnuradio.grc.core.Config
    sys.path.append(gnuradio.grc.core.Config.Config.hier_block_lib_dir)
    import hcmr_blocks
  make: >-
    hcmr_blocks.Demodulate(symbols=${symbols}, fft_size=${fft_size},
    prefix_samples=${prefix_samples})

documentation: |-
  Finds the frames of hcmr Modulate, at any level and not oversampled, and gives the bytes of those that pass their check. When the flowgraph ends, the console says how many were missing, if any.

  Symbols port: the equalised QAM symbols, for a constellation display.
  FFT size and prefix: the same as in hcmr Modulate.

file_format: 1
