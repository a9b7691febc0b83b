"""Where layers come from: the OCI client, image synthesis and link shaping."""
