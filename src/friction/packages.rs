//! The packages that harness will suggest. A module's name comes from an input, and anybody can publish a
//! package under it, so only well-known ones are ever named.

/// Modules, each with its package where that has another name.
const KNOWN: &str = "aiohttp anyio attr=attrs attrs bs4=beautifulsoup4 click cryptography cv2=opencv-python-headless \
    dateutil=python-dateutil django=Django dotenv=python-dotenv fastapi flask=Flask freezegun gradescope_utils=gradescope-utils \
    httpx hypothesis jinja2=Jinja2 jsonschema lxml matplotlib mock more_itertools=more-itertools networkx nltk numpy openpyxl \
    packaging pandas parameterized PIL=Pillow polars psutil pydantic pygame pytest pytest_asyncio=pytest-asyncio \
    pytest_mock=pytest-mock pytz requests responses rich scipy seaborn setuptools six skimage=scikit-image \
    sklearn=scikit-learn sortedcontainers sqlalchemy=SQLAlchemy statsmodels sympy tabulate toml tomli tqdm \
    typing_extensions=typing-extensions yaml=PyYAML";

pub fn of(module: &str) -> Option<&'static str> {
    let mut pairs = KNOWN.split(' ').map(|entry| entry.split_once('=').unwrap_or((entry, entry)));
    pairs.find(|(known, _)| *known == module).map(|(_, package)| package)
}
