"""Jobs as users write them: stages, keys and serialisation."""
