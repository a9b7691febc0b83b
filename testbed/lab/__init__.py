"""A lab: agents on the user's own hosts, with the broker and the registry on the controlling machine."""
