<lccdd>
  <info name="counter" title="A proximity-focusing Cherenkov counter" author="" url="" status="" version="">
    <comment>An aerogel tile and an ideal photosensor in a box of nitrogen, across the z axis.</comment>
  </info>

  <includes>
    <gdmlFile ref="${DD4hepINSTALL}/DDDetectors/compact/elements.xml"/>
    <gdmlFile ref="${DD4hepINSTALL}/DDDetectors/compact/materials.xml"/>
  </includes>

  <define>
    <constant name="world_x" value="1*m"/>
    <constant name="world_y" value="1*m"/>
    <constant name="world_z" value="1*m"/>

    <constant name="radiator_thickness" value="20*mm"/>
    <constant name="aerogel_index" value="1.05"/>
    <constant name="attenuation_length" value="50*mm"/>
  </define>

  <!-- Each row has a photon energy and a value. Geant4 emits photons only in the range of the radiator's table. -->
  <properties>
    <matrix name="AerogelIndex" coldim="2" values="2*eV aerogel_index  4*eV aerogel_index"/>
    <matrix name="AerogelAttenuation" coldim="2" values="2*eV attenuation_length  4*eV attenuation_length"/>
    <matrix name="GasIndex" coldim="2" values="2*eV 1  4*eV 1"/>
  </properties>

  <materials>
    <material name="CounterAerogel">
      <D type="density" value="(aerogel_index - 1) / 0.21" unit="g/cm3"/>
      <composite n="1" ref="Si"/>
      <composite n="2" ref="O"/>
      <property name="RINDEX" ref="AerogelIndex"/>
      <property name="ABSLENGTH" ref="AerogelAttenuation"/>
    </material>
    <material name="CounterGas">
      <D type="density" value="0.00116" unit="g/cm3"/>
      <composite n="2" ref="N"/>
      <property name="RINDEX" ref="GasIndex"/>
    </material>
  </materials>

  <readouts>
    <readout name="PhotonHits">
      <segmentation type="CartesianGridXY" grid_size_x="3*mm" grid_size_y="3*mm"/>
      <id>system:8,sensor:8,x:32:-16,y:-16</id>
    </readout>
  </readouts>

  <detectors>
    <detector id="1" name="Counter" type="CherenkovCounter" readout="PhotonHits">
      <dimensions width="40*cm" length="25*cm" zmin="5*cm" material="CounterGas"/>
      <radiator thickness="radiator_thickness" material="CounterAerogel"/>
      <!-- The sensor has the index of the gas, so it reflects no photon. -->
      <sensor thickness="1*mm" material="CounterGas"/>
    </detector>
  </detectors>
</lccdd>
