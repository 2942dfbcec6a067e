"""fedlab"""
