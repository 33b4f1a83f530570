<lccdd>
  <!-- Parts whose material and mass follow by hand. Box dimensions are half-lengths. -->
  <info name="parts" title="" author="" url="" status="" version=""><comment/></info>
  <includes>
    <gdmlFile ref="${DD4hepINSTALL}/DDDetectors/compact/elements.xml"/>
    <gdmlFile ref="${DD4hepINSTALL}/DDDetectors/compact/materials.xml"/>
  </includes>
  <define>
    <constant name="world_x" value="2*m"/>
    <constant name="world_y" value="2*m"/>
    <constant name="world_z" value="2*m"/>
    <constant name="plate" value="10*mm"/>
  </define>
  <readouts><readout name="PlateHits"><id>system:8</id></readout></readouts>
  <detectors>
    <!-- Along +z: an assembly with a lead plate and, nested once more, an iron block with two lead inserts. -->
    <detector id="1" name="Arm" type="DD4hep_SubdetectorAssembly">
      <composite name="Plate"/>
      <composite name="Block"/>
    </detector>
    <detector id="2" name="Plate" type="DD4hep_BoxSegment" readout="PlateHits" sensitive="true">
      <sensitive type="tracker"/>
      <material name="Lead"/><box x="50*cm" y="50*cm" z="plate/2"/>
      <position x="0" y="0" z="10*cm"/><rotation x="0" y="0" z="0"/>
    </detector>
    <detector id="3" name="Block" type="DD4hep_VolumeAssembly">
      <volume name="insert" material="Lead"><shape name="insert_box" type="Box" dx="1*cm" dy="1*cm" dz="1*cm"/></volume>
      <volume name="inserts" assembly="true">
        <physvol volume="insert"><position x="0" y="0" z="-1*cm"/></physvol>
        <physvol volume="insert"><position x="0" y="0" z="1*cm"/></physvol>
      </volume>
      <envelope material="Iron">
        <shape name="block_box" type="Box" dx="5*cm" dy="5*cm" dz="5*cm"/>
        <physvol volume="inserts"/>
      </envelope>
      <position x="0" y="0" z="30*cm"/>
    </detector>
    <!-- Along -z: the reflection of the block. -->
    <detector id="4" name="Mirror" type="DD4hep_ReflectedDetector" sdref="Block">
      <position x="0" y="0" z="-30*cm"/><reflect type="Z"/>
    </detector>
    <!-- Along +x: an iron cube of 10 cm with a bore of radius 3 cm along z. -->
    <detector id="5" name="Bored" type="DD4hep_VolumeAssembly">
      <envelope material="Iron">
        <shape name="bored_cube" type="BooleanShape" operation="subtraction">
          <shape type="Box" dx="5*cm" dy="5*cm" dz="5*cm"/>
          <shape type="Tube" rmin="0" rmax="3*cm" dz="6*cm"/>
        </shape>
      </envelope>
      <position x="100*cm" y="0" z="0"/>
    </detector>
    <!-- Along +y: an iron tetrahedron with three perpendicular edges of 6 cm. -->
    <detector id="6" name="Mesh" type="DD4hep_VolumeAssembly">
      <envelope material="Iron">
        <shape name="tetrahedron" type="TessellatedSolid">
          <vertex x="0" y="0" z="0"/><vertex x="6*cm" y="0" z="0"/><vertex x="0" y="6*cm" z="0"/><vertex x="0" y="0" z="6*cm"/>
          <facet v0="0" v1="2" v2="1"/><facet v0="0" v1="1" v2="3"/><facet v0="0" v1="3" v2="2"/><facet v0="1" v1="2" v2="3"/>
        </shape>
      </envelope>
      <position x="-1*cm" y="100*cm" z="-1*cm"/>
    </detector>
    <!-- Along -y: a subdetector that is nested in the solid aluminium envelope of another. -->
    <detector id="7" name="Tank" type="DD4hep_SubdetectorAssembly">
      <shape name="tank_box" type="Box" dx="10*cm" dy="10*cm" dz="10*cm" material="Aluminum"/>
      <position x="0" y="-100*cm" z="0"/>
      <composite name="Core"/>
    </detector>
    <detector id="8" name="Core" type="DD4hep_BoxSegment">
      <material name="Lead"/><box x="5*cm" y="5*cm" z="5*cm"/>
      <position x="0" y="0" z="0"/><rotation x="0" y="0" z="0"/>
    </detector>
  </detectors>
</lccdd>
