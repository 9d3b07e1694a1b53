"""What a sweep measures: each column's name, and its label on an axis."""

PARTS = ("payload", "padding", "training", "control", "retransmission", "idle")

RESULTS = {
    "gain": "Gain",
    "gain_over_zf": "Gain over zf",
    "airtime_s": "Airtime (s)",
    **{f"{part}_s": f"Airtime for {part} (s)" for part in PARTS},
    "load": "Planned load (fraction of $T_\\mathrm{shuf}$)",
    "measured_load": "Measured load (fraction of $T_\\mathrm{shuf}$)",
    "input_bytes": "Input (bytes)",
    "intermediate_bytes": "Intermediate values (bytes)",
    "delivered_bytes": "Delivered (bytes)",
    "retransmitted_bytes": "Retransmitted (bytes)",
    "rescheduled_bytes": "Left to the general scheduler (bytes)",
    "bits_per_sample": "Goodput (bits a sample)",
    "transmit_energy": "Energy (s at one node's power)",
    "mean_power": "Mean total power (nodes)",
    "top_mcs_share": "Share of stream time at the top MCS",
    "block_loss": "Share of blocks lost",
    "coherent": "Share of coherent runs",
    "evm_db": "Median EVM (dB)",
    "phase_error_deg": "Median phase error (°)",
    "null_depth_db": "Median null depth (dB)",
    "cancellation_depth_db": "Median cancellation depth (dB)",
    "fft_size": "FFT size (carriers)",
    "prefix_samples": "Cyclic prefix (samples)",
    "chunk_count": "Chunks (count)",
    "slot_count": "Slots (count)",
    "frames": "Frames sent",
    "frame_errors": "Frames lost",
    "frame_loss": "Frame loss rate",
}

# These depend on the host, so they stay out of results.csv.
TIMINGS = {
    "total_time_s": "Total time (s)",
    "map_time_s": "Map time (s)",
    "plan_time_s": "Planning time (s)",
    "reduce_time_s": "Reduce time (s)",
    "cpu_s": "CPU time (s)",
    "wall_s": "Wall time (s)",
}

METRICS = RESULTS | TIMINGS
