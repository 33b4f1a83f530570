from .data import ReportData as ReportData
from .html import render_html as render_html
from .region import region_plates as region_plates
