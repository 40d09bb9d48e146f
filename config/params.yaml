# The settings of all three nodes, at their defaults. docs/reference.md explains each.
# The same file works for the command line: crossview replay --params params.yaml ...
# A setting that is commented out is derived from the camera's height, the map or TF.
/**:
  ros__parameters:
    format_version: 1

    segmenter: compact                # compact, dinov2, llmdet_sam2 or sam2_grid
    measurement: auto                 # or any of landmarks, birdseye and embedding
    motion: auto                      # auto, odometry, visual or constant_velocity
    filter: guided                    # or bootstrap, the paper's plain filter
    runtime: auto                     # auto, tensorrt, cuda, torch or cpu
    threads: 2                        # for each node's networks and searches

    global_frame_id: map
    odom_frame_id: odom
    base_frame_id: base_link
    datum: ""                         # "X Y" in the map's coordinates, to be the published frame's origin
    two_d_mode: true                  # false adds height, roll and pitch
    tf_broadcast: true
    transform_tolerance: 1.0          # seconds by which map -> odom is post-dated
    min_obstacle_size: 0.1            # metres across: smaller rocks are left out of obstacle_map

    min_particles: 200                # while the pose is well known
    max_particles: 1000
    random_seed: 0
    # update_min_d: 0.2               # metres between keyframes: 0.4 camera heights
    update_min_a: 0.15                # or radians
    update_min_period: 0.0            # seconds
    # initial_sigma: 0.3              # metres of doubt in an initial pose
    initial_sigma_deg: 10.0

    camera:                           # a second camera has the same under camera2, and so on
      # The mount, where TF has none or is wrong. Each value replaces TF's own.
      # height: 0.5
      # pitch_deg: 15.0               # down
      # roll_deg: 0.0
      # yaw_deg: 0.0
      # x: 0.0
      # y: 0.0
      calibration: ""                 # a ROS or Kalibr file, in place of CameraInfo
      focal_scale: 1.0                # multiplies its focal lengths
      time_offset: 0.0                # seconds added to the images' stamps
      # rectified: false              # true where the image topic's name contains _rect
      model: calibrated               # or equirectangular
      polarisation: none              # none, intensity, unpolarised, "0", "45", "90" or "135"
      ignore_mask: ""                 # a PNG that is white on the rover's own body
      working_size: 640               # frames are shrunk to this longest side
      crop_deg: 360.0                 # only this central field of view is used

    belief:
      max_risk: 0.0025                # that a published pose is at the wrong place
      map_probability: 0.007          # that a place which the search finds is right, before its view is weighed
      kidnap_probability: 0.0006      # at each keyframe
      bad_view_probability: 0.0005
      slip_probability: 0.005
      hint_odds: 1000.0               # for a fresh hint, against a look-alike elsewhere
      hint_lifetime: 60.0             # seconds after which a saved pose counts half
      look_alike_tolerance: 0.25      # scores that differ by less than this share are a tie
      correlation_length: 2.0         # camera heights of driving that make a view new
      check_period: 0.1               # seconds between the frames that are weighed
      ample_ratio: 30.0               # log-likelihood ratio from which one measurement is used alone
      max_hypotheses: 8
      eager_laps: 8                   # searches of the map in vain, before the effort falls
      max_weak_hypotheses: 3
    gate:
      max_yaw_sigma_deg: 8.5
      coasting_factor: 3.0            # times the convergence radius, on measured motion
      # coasting_distance: 5.0        # metres that map -> odom may coast, also over ground that does not fit
      variance_factor: 1.0
    imu:
      absolute_heading: false         # true if its yaw is from east, as a compass or a sun sensor gives it
    health:
      frozen_after: 1.0               # seconds
      silent_after: 5.0
    calibration:
      error_probability: 0.3          # for each of tilt, height and focal length; 0 learns none
      tilt_sigma_deg: 4.0             # how far each is off, if it is
      height_sigma: 0.12
      focal_sigma: 0.1

    embedding:
      model: ""                       # a model folder; empty for the shipped one
      # log10_base: 10.0              # weights are 10^(this x similarity)
    birdseye:
      descriptor: learnt              # learnt, correlation, sift, surf, freak or phow
      model: ""                       # a model folder; empty for the shipped one
    constant_velocity:
      step: 0.25                      # metres an update
      step_sigma: 0.1
      turn_sigma_deg: 15.0

    compact:
      model: ""                       # what crossview adapt wrote; empty for the shipped one
    dinov2:
      backbone: facebook/dinov2-small # these three take a hub name or a folder
      model: ""                       # the head; empty for the shipped one
    sam2:
      model: facebook/sam2.1-hiera-tiny
    llmdet:
      model: iSEE-Laboratory/llmdet_tiny
