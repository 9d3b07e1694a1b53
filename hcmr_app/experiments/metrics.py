"""What a sweep measures: each column's name, and its label on an axis."""

PARTS = ("payload", "padding", "training", "control", "retransmission", "idle")
SPEEDS = ("map_bytes_per_s", "reduce_bytes_per_s")
TEXTS = ("chosen.scheme", "chosen.reduce_shares")  # columns that have no mean
ERROR_RATES = ("frame_loss", "raw_ber")
GAINS = {  # each with the time of which it is a ratio; its label takes the baseline's name
    "gain": "airtime_s",
    "gain_over_zf": "airtime_s",
    "total_time_gain": "total_time_s",
    "total_time_gain_over_zf": "total_time_s",
}

RESULTS = {
    "gain": "Airtime gain over {}",
    "gain_over_zf": "Airtime gain over {}",
    "airtime_s": "Airtime (s)",
    **{f"{part}_s": f"Airtime for {part} (s)" for part in PARTS},
    "overhead_share": "Overhead's share of airtime",
    "load": "Planned load",
    "load_ratio": "Ratio of planned loads",
    "measured_load": "Measured load",
    "input_bytes": "Input (bytes)",
    "intermediate_bytes": "Intermediate values (bytes)",
    "delivered_bytes": "Delivered (bytes)",
    "retransmitted_bytes": "Retransmitted (bytes)",
    "shared_bytes": "Shared (bytes)",
    "placed_bytes": "Placed between stages, free of airtime (bytes)",
    "rescheduled_bytes": "Left to the general scheduler (bytes)",
    "bits_per_sample": "Goodput (bits a sample)",
    "transmit_energy": "Energy (s at one node's power)",
    "mean_power": "Mean total power (nodes)",
    "top_mcs_share": "Share of stream time at the top MCS",
    "block_loss": "Share of blocks lost",
    "coherent": "Share of coherent runs",
    "evm_db": "EVM (dB)",
    "phase_error_deg": "Median phase error (°)",
    "null_depth_db": "Median null depth (dB)",
    "cancellation_depth_db": "Median cancellation depth (dB)",
    "fft_size": "FFT size (carriers)",
    "prefix_samples": "Cyclic prefix (samples)",
    "chunk_count": "Chunks (count)",
    "slot_count": "Slots (count)",
    "chosen.redundancy": "Chosen redundancy t",
    "chosen.waves": "Chosen waves",
    "frames": "Frames sent",
    "frame_errors": "Frames lost",
    "raw_ber": "Raw bit error rate",
    "textbook_ber": "Textbook bit error rate",
    "frame_loss": "Frame loss rate",
}

# These depend on the host unless both SPEEDS are given, and are then kept out of results.csv.
TIMES = {
    "total_time_s": "Total time (s)",
    "total_time_gain": "Total time gain over {}",
    "total_time_gain_over_zf": "Total time gain over {}",
    "map_time_s": "Map time (s)",
    "plan_time_s": "Planning time (s)",
    "reduce_time_s": "Reduce time (s)",
}
HOST = {"cpu_s": "CPU time (s)", "wall_s": "Wall time (s)"}

METRICS = RESULTS | TIMES | HOST
