<lccdd>
  <info name="tracker" title="A small silicon tracker" author="" url="" status="" version="">
    <comment>A beam pipe and five cylindrical layers of silicon, in a solenoid field along the z axis.</comment>
  </info>

  <includes>
    <gdmlFile ref="${DD4hepINSTALL}/DDDetectors/compact/elements.xml"/>
    <gdmlFile ref="${DD4hepINSTALL}/DDDetectors/compact/materials.xml"/>
  </includes>

  <define>
    <constant name="world_x" value="0.6*m"/>
    <constant name="world_y" value="0.6*m"/>
    <constant name="world_z" value="1.2*m"/>
    <constant name="tracker_region_rmax" value="0.55*m"/>
    <constant name="tracker_region_zmax" value="1*m"/>

    <constant name="solenoid_field" value="2*tesla"/>
    <constant name="half_length" value="80*cm"/>
    <constant name="sensor_thickness" value="0.3*mm"/>
    <constant name="radius_1" value="100*mm"/>
    <constant name="radius_2" value="200*mm"/>
    <constant name="radius_3" value="300*mm"/>
    <constant name="radius_4" value="400*mm"/>
    <constant name="radius_5" value="500*mm"/>
  </define>

  <readouts>
    <readout name="TrackerHits"><id>system:8,barrel:3,layer:4,slice:4</id></readout>
  </readouts>

  <detectors>
    <detector id="1" name="BeamPipe" type="DD4hep_TubeSegment">
      <material name="Beryllium"/>
      <tubs rmin="20*mm" rmax="20.8*mm" zhalf="half_length"/>
      <position x="0" y="0" z="0"/>
      <rotation x="0" y="0" z="0"/>
    </detector>

    <detector id="2" name="Tracker" type="DD4hep_MultiLayerTracker" readout="TrackerHits">
      <layer id="1" inner_r="radius_1" outer_z="half_length">
        <slice material="Silicon" thickness="sensor_thickness" sensitive="yes"/>
      </layer>
      <layer id="2" inner_r="radius_2" outer_z="half_length">
        <slice material="Silicon" thickness="sensor_thickness" sensitive="yes"/>
      </layer>
      <layer id="3" inner_r="radius_3" outer_z="half_length">
        <slice material="Silicon" thickness="sensor_thickness" sensitive="yes"/>
      </layer>
      <layer id="4" inner_r="radius_4" outer_z="half_length">
        <slice material="Silicon" thickness="sensor_thickness" sensitive="yes"/>
      </layer>
      <layer id="5" inner_r="radius_5" outer_z="half_length">
        <slice material="Silicon" thickness="sensor_thickness" sensitive="yes"/>
      </layer>
    </detector>
  </detectors>

  <fields>
    <field name="Solenoid" type="solenoid" inner_field="solenoid_field" outer_field="0" inner_radius="0.55*m" zmax="1*m"/>
  </fields>
</lccdd>
