# Nav2's two costmaps with the map's larger rocks as their obstacles. Put these in place of the ones in your Nav2
# parameters, with your rover's radius, and add a layer for any sensor that sees what the map does not.
# The static layers read `map` in Nav2's own namespace, where crossview publishes the rocks when nav2:=true.
global_costmap:
  global_costmap:
    ros__parameters:
      global_frame: map
      robot_base_frame: base_link
      robot_radius: 0.3
      update_frequency: 1.0
      publish_frequency: 1.0
      track_unknown_space: true
      plugins: [static_layer, inflation_layer]
      static_layer:
        plugin: nav2_costmap_2d::StaticLayer
        map_subscribe_transient_local: true
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
        inflation_radius: 0.6

local_costmap:
  local_costmap:
    ros__parameters:
      # Not odom: before Nav2 1.3.12, a static layer is blank wherever odom's coordinates lie outside the map's.
      global_frame: map
      robot_base_frame: base_link
      robot_radius: 0.3
      update_frequency: 5.0
      publish_frequency: 2.0
      rolling_window: true
      width: 4
      height: 4
      resolution: 0.05
      plugins: [static_layer, inflation_layer]
      static_layer:
        plugin: nav2_costmap_2d::StaticLayer
        map_subscribe_transient_local: true
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
        inflation_radius: 0.6

# Recoveries are checked against the local costmap, so add these to your behavior_server's parameters.
behavior_server:
  ros__parameters:
    local_frame: map
    global_frame: map  # Humble has only this one
