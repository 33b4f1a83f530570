<lccdd>
  <info name="calorimeter" title="A small sampling calorimeter" author="" url="" status="" version="">
    <comment>Plates of absorber and scintillator, across the z axis.</comment>
  </info>

  <includes>
    <gdmlFile ref="${DD4hepINSTALL}/DDDetectors/compact/elements.xml"/>
    <gdmlFile ref="${DD4hepINSTALL}/DDDetectors/compact/materials.xml"/>
  </includes>

  <define>
    <constant name="world_x" value="1*m"/>
    <constant name="world_y" value="1*m"/>
    <constant name="world_z" value="1*m"/>
    <constant name="tracker_region_rmax" value="1*cm"/>
    <constant name="tracker_region_zmax" value="1*cm"/>

    <constant name="layers" value="30"/>
    <constant name="absorber_thickness" value="10*mm"/>
    <constant name="scintillator_thickness" value="3*mm"/>
  </define>

  <readouts>
    <readout name="CaloHits">
      <segmentation type="CartesianGridXY" grid_size_x="5*cm" grid_size_y="5*cm" offset_x="2.5*cm" offset_y="2.5*cm"/>
      <id>system:8,barrel:3,layer:8,slice:5,x:32:-16,y:-16</id>
    </readout>
  </readouts>

  <detectors>
    <detector id="1" name="Calorimeter" type="DD4hep_CylindricalEndcapCalorimeter" readout="CaloHits" reflect="false">
      <dimensions inner_r="0" outer_r="20*cm" inner_z="10*cm"/>
      <layer repeat="layers">
        <slice name="absorber" material="Copper" thickness="absorber_thickness"/>
        <slice material="Polystyrene" thickness="scintillator_thickness" sensitive="yes"/>
      </layer>
    </detector>
  </detectors>
</lccdd>
