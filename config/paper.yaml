# The filter of Holden et al., section V-C. Its step suits their rover: 0.25 m a second.
/**:
  ros__parameters:
    format_version: 1
    segmenter: llmdet_sam2
    measurement: embedding
    motion: constant_velocity
    filter: bootstrap
    min_particles: 500
    max_particles: 500
    update_min_period: 1.0
    initial_sigma: 0.1
    initial_sigma_deg: 15.0
    constant_velocity:
      step: 0.25
      step_sigma: 0.1
      turn_sigma_deg: 15.0
    embedding:
      log10_base: 10.0
      # model: my_transgeo  # a model of theirs, from crossview train; without it the shipped small one runs
    camera:
      crop_deg: 90.0
