"""What pages are made of: blocks, charts, colours and templates."""
