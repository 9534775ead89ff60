"""Users' data and arguments: checked, masked and merged."""
