"""BenchLocal Bench Packs: the pack's own verifier seeds, asks the model, executes and grades."""
