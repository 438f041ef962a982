ckpt_suites(format format ckpt_format)
