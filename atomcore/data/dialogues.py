"""The built-in corpus: a synthetic memory task, in French.

A prompt is an opening, a topic and a closing. The topic alone decides the reply, and the closing that follows it is
shared by every topic, so a model can answer only by remembering the topic across the closing and the role marker.
"""

import hashlib
from itertools import product

REPLIES = {
    "la mer": "Ses vagues salées roulent sans fin.",
    "le pain": "Farine, eau et levain suffisent.",
    "les volcans": "Leur lave brûle tout sur son passage.",
    "la lune": "Elle brille pendant la nuit.",
    "le football": "Onze joueurs courent après un ballon.",
    "les abeilles": "Butiner leur donne du miel.",
    "la neige": "Des flocons blancs tombent en hiver.",
    "le piano": "Quatre-vingt-huit touches y chantent.",
    "les trains": "Ils filent de gare en gare.",
    "le café": "Une tasse chaude aide au réveil.",
    "la forêt": "Hêtres et sapins y poussent.",
    "les chats": "Ronronner est leur grand plaisir.",
    "le désert": "Rien que du sable et des dunes.",
    "la peinture": "Couleurs et pinceaux font la toile.",
    "les oiseaux": "Avec deux ailes, on vole loin.",
    "le fromage": "Tout commence par du lait caillé.",
    "la pluie": "Mieux vaut sortir bien couvert.",
    "les échecs": "Protège ton roi avant tout.",
    "le jardin": "Niché au soleil, il fleurit en mai.",
    "la montagne": "Grimper au sommet demande du souffle.",
    "les livres": "Chaque page ouvre un monde.",
    "le vélo": "Juste deux roues et un guidon.",
    "la musique": "Sept notes font mille mélodies.",
    "les étoiles": "Voilà de très lointains soleils.",
    "le chocolat": "Fèves de cacao et sucre le composent.",
    "la rivière": "Vers l'aval coule son eau douce.",
    "les bateaux": "Hisser la voile les fait avancer.",
    "le cinéma": "Images et sons emplissent l'écran.",
    "la cuisine": "Mijoter un plat prend du temps.",
    "les nuages": "Gonflés de vapeur, ils passent.",
    "le sommeil": "Bien dormir repose le corps.",
    "la danse": "Pas à pas, on suit le rythme.",
}
OPENINGS = (
    "Que sais-tu sur",
    "Dis-moi un mot sur",
    "J'ai une question sur",
    "Peux-tu me décrire",
    "Je voudrais découvrir",
    "Explique-moi donc",
)
CLOSINGS = (", s'il te plaît ?", ", en une phrase ?", ", en peu de mots ?", ", si tu veux bien ?")
SEED = 1


def generate() -> list[tuple[str, str]]:
    """Every pairing of topic and phrasing, once, as (prompt, reply).

    They come in rounds that each hold every topic, so wherever the corpus is cut, the held-out pairings are new
    and their topics are not.
    """
    phrasings = list(product(OPENINGS, CLOSINGS))
    order = {topic: sorted(phrasings, key=lambda phrasing: _draw(topic, *phrasing)) for topic in REPLIES}
    return [
        (f" {topic}".join(order[topic][turn]), REPLIES[topic])
        for turn in range(len(phrasings))
        for topic in sorted(REPLIES, key=lambda topic: _draw(topic, str(turn)))
    ]


def _draw(*words: str) -> bytes:
    """A sort key that shuffles. Unlike `random.shuffle`, it is the same in every version of Python."""
    return hashlib.sha256(" ".join([str(SEED), *words]).encode()).digest()
