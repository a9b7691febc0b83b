"""What a learned policy needs in order to decide: numpy alone. `testbed.training` makes its weights."""
