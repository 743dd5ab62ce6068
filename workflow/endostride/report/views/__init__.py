"""Makes the tables and figures that any study can have. `report.catalogue` says when."""
