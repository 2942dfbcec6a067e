"""The whole runtime in its plainest form: no TensorFlow, no network and no trace.

Read `base`, `resolving`, `federating` and `rules`, in that order. All else plugs into three seams:
`observer`, `local_function`, and the client mapper in `children`.
"""
