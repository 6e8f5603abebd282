"""Reader studies: several readers, who read cases in one or more modalities."""
