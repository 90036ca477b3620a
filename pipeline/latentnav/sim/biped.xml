<!-- A 1.35 m, 19 kg biped of the NimbRo-OP2X's size, with a rigid upper body.
     Only the feet collide with the floor. The simulator enables obstacle collisions for all geoms. -->
<mujoco model="biped">
  <compiler angle="radian"/>
  <option timestep="0.01" integrator="implicitfast"/>
  <size memory="1M"/>

  <default>
    <joint damping="8" armature="0.1"/>
    <position kp="400" forcerange="-40 40"/>
    <geom contype="0" conaffinity="0" rgba="0.85 0.85 0.82 1"/>
    <default class="thigh">
      <geom type="capsule" fromto="0 0 0 0 0 -0.33" size="0.055" mass="2.2"/>
    </default>
    <default class="shank">
      <geom type="capsule" fromto="0 0 0 0 0 -0.33" size="0.04" mass="1.6"/>
    </default>
    <default class="foot">
      <geom type="box" pos="0.01 0 -0.035" size="0.11 0.06 0.015" mass="1" conaffinity="1"
            rgba="0.2 0.2 0.2 1"/>
    </default>
    <default class="arm">
      <geom type="capsule" size="0.035" mass="0.9"/>
    </default>
  </default>

  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" contype="1" conaffinity="0"/>
    <body name="trunk" pos="0 0 0.71">
      <freejoint/>
      <geom name="torso" type="box" pos="0 0 0.21" size="0.08 0.15 0.21" mass="6.8"/>
      <geom name="head" type="sphere" pos="0 0 0.55" size="0.09" mass="0.8"/>
      <geom name="left_arm" class="arm" fromto="0 0.21 0.38 0 0.21 -0.04"/>
      <geom name="right_arm" class="arm" fromto="0 -0.21 0.38 0 -0.21 -0.04"/>
      <body name="left_thigh" pos="0 0.09 0">
        <joint name="left_hip_yaw" axis="0 0 1"/>
        <joint name="left_hip_roll" axis="1 0 0"/>
        <joint name="left_hip_pitch" axis="0 1 0"/>
        <geom class="thigh"/>
        <body name="left_shank" pos="0 0 -0.33">
          <joint name="left_knee" axis="0 1 0"/>
          <geom class="shank"/>
          <body name="left_foot" pos="0 0 -0.33">
            <joint name="left_ankle_pitch" axis="0 1 0"/>
            <joint name="left_ankle_roll" axis="1 0 0"/>
            <geom class="foot"/>
          </body>
        </body>
      </body>
      <body name="right_thigh" pos="0 -0.09 0">
        <joint name="right_hip_yaw" axis="0 0 1"/>
        <joint name="right_hip_roll" axis="1 0 0"/>
        <joint name="right_hip_pitch" axis="0 1 0"/>
        <geom class="thigh"/>
        <body name="right_shank" pos="0 0 -0.33">
          <joint name="right_knee" axis="0 1 0"/>
          <geom class="shank"/>
          <body name="right_foot" pos="0 0 -0.33">
            <joint name="right_ankle_pitch" axis="0 1 0"/>
            <joint name="right_ankle_roll" axis="1 0 0"/>
            <geom class="foot"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position joint="left_hip_yaw"/>
    <position joint="left_hip_roll"/>
    <position joint="left_hip_pitch"/>
    <position joint="left_knee"/>
    <position joint="left_ankle_pitch"/>
    <position joint="left_ankle_roll"/>
    <position joint="right_hip_yaw"/>
    <position joint="right_hip_roll"/>
    <position joint="right_hip_pitch"/>
    <position joint="right_knee"/>
    <position joint="right_ankle_pitch"/>
    <position joint="right_ankle_roll"/>
  </actuator>
</mujoco>
