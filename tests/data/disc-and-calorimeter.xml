<lccdd>
  <info name="test" title="A silicon disc in front of a calorimeter" author="" url="" status="" version=""><comment/></info>
  <includes>
    <gdmlFile ref="${DD4hepINSTALL}/DDDetectors/compact/elements.xml"/>
    <gdmlFile ref="${DD4hepINSTALL}/DDDetectors/compact/materials.xml"/>
  </includes>
  <define>
    <constant name="world_x" value="1*m"/>
    <constant name="world_y" value="1*m"/>
    <constant name="world_z" value="1*m"/>
    <constant name="tracker_region_rmax" value="20*cm"/>
    <constant name="tracker_region_zmax" value="9*cm"/>
    <constant name="plate" value="5*mm"/>
  </define>
  <readouts>
    <readout name="CaloHits">
      <segmentation type="CartesianGridXY" grid_size_x="2*cm" grid_size_y="2*cm"/>
      <id>system:8,barrel:3,layer:8,slice:5,x:32:-16,y:-16</id>
    </readout>
    <readout name="DiscHits"><id>system:8,barrel:3,layer:4,slice:4</id></readout>
  </readouts>
  <detectors>
    <detector id="1" name="Calo" type="DD4hep_CylindricalEndcapCalorimeter" readout="CaloHits" reflect="false">
      <dimensions inner_r="0" outer_r="20*cm" inner_z="10*cm"/>
      <layer repeat="5">
        <slice material="Lead" thickness="plate"/>
        <slice material="Polystyrene" thickness="3*mm" sensitive="yes"/>
      </layer>
    </detector>
    <detector id="2" name="Disc" type="DD4hep_DiskTracker" readout="DiscHits" reflect="false">
      <layer id="1" inner_r="0" outer_r="20*cm" inner_z="5*cm">
        <slice material="Silicon" thickness="0.3*mm" sensitive="yes"/>
      </layer>
    </detector>
  </detectors>
</lccdd>
